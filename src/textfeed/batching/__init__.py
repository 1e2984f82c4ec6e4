"""The fifth step: a rank's share of the plan becomes padded arrays, and then a framework's tensors.

`share` cuts a rank's part out of the plan, `gather` and `padding` copy its tokens, and `task` says what a
batch is made of. `user_code` runs users' tasks and transforms.

May import `planning`, `storage`, `encoding` and `_base`.
"""
