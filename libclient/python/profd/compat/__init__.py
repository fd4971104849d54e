"""The APIs of other profilers, on profd. Each module takes the place of one import."""
