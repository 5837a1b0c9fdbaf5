"""A folder for `sys.path`, which a process spawned by `multiprocessing` inherits, unlike import hooks."""
