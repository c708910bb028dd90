"""`mcsynth cc`: a compiler launcher that improves assembly on its way to the assembler.

It runs for every command of a build, so these modules import the rest of mcsynth only once there is
code to improve.
"""
