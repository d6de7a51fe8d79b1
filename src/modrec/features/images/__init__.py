"""Frames as images, a batch at a time. They need only NumPy and SciPy, as a board has them.

Every image is (frames, channels, rows, columns). Rows run up Q, a line's offset or frequency, and
columns along I, the angle or time.
"""
