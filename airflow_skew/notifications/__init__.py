"""Notifiers that send reports to chat: `base`, and one module for each service."""
