"""Builds the extractor, and the labelling stages around it."""

from aislemap.settings import Settings
from extractor_svc.extractor import Extractor
from extractor_svc.rules import load_stores


def embedded_extractor(settings: Settings) -> Extractor:
    return Extractor(load_stores(settings))


def open_extractor(settings: Settings) -> Extractor:
    return embedded_extractor(settings)
