import gc
import sys

from confluent_kafka import TopicCollection, Uuid
from confluent_kafka.admin import AdminClient

from lagexporter.reader.admin.metadata import topic_id
from tests.support.kafka import create_topic
from tests.support.waiting import until


def ids_in_memory():
    gc.collect()
    return sum(type(each) is Uuid for each in gc.get_objects())


def test_a_topic_id_is_freed_with_its_description(lab):
    topic, admin = create_topic(lab), AdminClient({"bootstrap.servers": lab.bootstrap})

    def described():
        return admin.describe_topics(TopicCollection([topic]))[topic].result()

    kept, before = described(), ids_in_memory()
    first = topic_id(kept)
    assert {topic_id(described()) for _ in range(20)} == {first}

    until(lambda: ids_in_memory() <= before)

    references = sys.getrefcount(kept.topic_id)
    assert topic_id(kept) == first
    afterwards = sys.getrefcount(kept.topic_id)
    assert afterwards == references  # What is still in use is never given up.
