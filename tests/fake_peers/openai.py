"""Stands in for the client that the peers bring with them."""

from unittest.mock import Mock

OpenAI = Mock
