"""BVLC Caffe 1.0, unpatched."""

from .target import Caffe
