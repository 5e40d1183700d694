"""A model behind HTTP."""

from offbeat.errors import needing

with needing("serve", "The service"):
    from offbeat.serve.app import create_app
    from offbeat.serve.server import run

__all__ = ["create_app", "run"]
