import re

from support.broker import DEPLOY

from edge_uatr.core.messages import Message
from edge_uatr.core.messages.table import MESSAGE_TYPES


def test_every_message_struct_has_its_row():
    assert set(Message.__subclasses__()) == {row.struct for row in MESSAGE_TYPES.values()}


def test_the_deployed_acl_lets_a_node_send_every_type():
    assert set(re.findall(r"write uatr/%u/(\w+)", (DEPLOY / "mosquitto.acl").read_text())) >= MESSAGE_TYPES.keys()
