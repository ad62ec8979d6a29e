"""Cameras, streams and videos: teaching from them, watching them, and telling MQTT what they show."""
