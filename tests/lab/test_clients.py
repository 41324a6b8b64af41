"""The lab's own calls, on a link that loses an answer."""

import pytest

from lagexporter.lab import LabError, clients
from tests.support import kafka
from tests.support.rewriting import rewriting

CREATE_TOPICS = 19


def losing_the_first(lost_key, lost):
    def rewrite(api_key, _version, frame):
        if api_key == lost_key and not lost:
            lost.append(frame)
            raise ConnectionResetError
        return frame

    return rewrite


def test_a_topic_whose_creation_lost_its_answer_counts_as_created(lab):
    topic, lost = kafka.unique(), []
    with rewriting(lab, losing_the_first(CREATE_TOPICS, lost)) as address:
        clients.create_topic(address, topic, 2)
    assert lost
    assert len(kafka.topics(lab)[topic].partitions) == 2


def test_a_topic_that_was_there_before_is_refused(lab):
    topic = kafka.create_topic(lab)
    with pytest.raises(LabError, match="already exists"):
        kafka.create_topic(lab, topic)
