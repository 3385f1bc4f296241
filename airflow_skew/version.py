"""The release's number, apart from the package root, which every layer lies below."""

__version__ = "0.1.0"
