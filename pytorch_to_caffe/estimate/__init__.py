"""Estimates how long work takes on a chip and on its host, and knows no vendor."""

from .cost import elements, total
from .frame import FrameTime, StepTime, frame_time
from .host import CALL, TRANSFER, host_cost
from .speed import Speed
from .steps import StepCost, host_step_cost, net_cost
