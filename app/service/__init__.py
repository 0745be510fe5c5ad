"""The use cases, shared by HTTP, the inference protocol, the command line and the cluster."""
