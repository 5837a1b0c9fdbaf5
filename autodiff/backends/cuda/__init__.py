"""The NVIDIA back end. NVIDIA's own packages are imported only when a program asks for a GPU."""
