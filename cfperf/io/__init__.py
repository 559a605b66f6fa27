"""Arrays to and from files. Import the submodules: each loads only the libraries it needs."""
