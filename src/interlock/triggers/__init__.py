"""What starts an execution with nobody at a keyboard. Make them at the top level of an application."""

from .lark import LarkChat
from .schedule import Schedule
from .webhook import Webhook

__all__ = ["LarkChat", "Schedule", "Webhook"]
