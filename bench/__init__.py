"""Esker beside the stock libraries. Each topic is a module, listed in `__main__.TOPICS`."""
