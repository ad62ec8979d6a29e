"""Makes separately learned heads comparable: shared metric, scale, confidence and unknown.

Pure NumPy, and independent of the rest of the project. It fits constants; the score graphs use them.
"""
