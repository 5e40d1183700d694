"""Detection on a Dask cluster: over files, or over a Dask DataFrame."""

from offbeat.errors import needing

with needing("cluster", "A cluster"):
    from offbeat.cluster.files import Outcome, detect_files
    from offbeat.cluster.frames import detect_frame

__all__ = ["Outcome", "detect_files", "detect_frame"]
