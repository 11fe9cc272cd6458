"""Choosing between the sound card and a file."""

from edge_uatr.node.capture.source import Source
from edge_uatr.node.config import Audio


def open_source(audio: Audio) -> Source:
    # Each source is imported only if it is used, so that a buoy with a sound card need not load libsndfile.
    if audio.device:
        from edge_uatr.node.capture.sound_card import SoundCard

        return SoundCard(audio)
    from edge_uatr.node.capture.replay import Replay

    return Replay(audio)
