"""A loader inside PyTorch's `DataLoader`, Lightning and `tf.data`. A framework is imported only on use.

May import `loading.feed`, `loading.position`, `batching` and the steps before it.
"""
