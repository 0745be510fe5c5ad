"""Which columns are features, and the steps that they take before they are measured."""
