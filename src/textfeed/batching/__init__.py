"""From a rank's share of the plan to padded arrays and a framework's tensors."""
