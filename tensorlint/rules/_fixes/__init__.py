"""Building fixes, and proving them safe.

A finding needs one run that fails; a safe fix must suit every run. The interpreter sees only some
runs, so the proofs here read the file's syntax, and give up at whatever they do not know.
"""
