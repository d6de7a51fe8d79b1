"""Host front ends: batches of frames to vectors, images or sequences."""
