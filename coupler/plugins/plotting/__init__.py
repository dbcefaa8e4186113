"""Publication figures, shared by the plugins. Nothing is downloaded: the coastlines are package data."""
