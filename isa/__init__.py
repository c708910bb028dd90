"""The targets that come with mcsynth."""
