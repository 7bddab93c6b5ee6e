"""The discovery methods. Nothing here knows HTTP or torch."""
