"""OpenCV 4's DNN module."""

from .target import OpenCV
