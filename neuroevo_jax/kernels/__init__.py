"""The kernels in C++: logic in shared/, which cpu/ and cuda/ divide among threads.

choice.py decides where they take the place of an operation's plain definition in JAX.
"""
