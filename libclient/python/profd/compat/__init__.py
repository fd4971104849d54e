"""The APIs of other profilers, on profd. Each module takes the place of one import."""

__all__: list[str] = []  # the modules import their frameworks, so each is imported by name
