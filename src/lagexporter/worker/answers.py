"""Which reader answers which question. Child process only."""

from typing import Any

from lagexporter.model import questions
from lagexporter.reader.admin.client import AdminCalls
from lagexporter.reader.admin.listing import Listing
from lagexporter.reader.admin.log_offsets import look_up_times
from lagexporter.reader.admin.survey import ask_rights, greet
from lagexporter.reader.admin.tails import read_tails
from lagexporter.reader.admin.topic_facts import describe_topics
from lagexporter.reader.read import read


def answer(client: AdminCalls, question: questions.Question[Any]) -> object:
    match question:
        case questions.Read():
            return read(client, question)
        case questions.DescribeTopics(ids_of, retention_of):
            return describe_topics(client, ids_of, retention_of)
        case questions.LookUpTimes(by_leader, budget):
            return look_up_times(client, by_leader, budget)
        case questions.ReadTails(queries, budget):
            return read_tails(client, queries, budget)
        case questions.ListGroups(selection):
            return sorted(filter(selection.groups.keeps, Listing(client).groups()))
        case questions.Greet(servers):
            return greet(client, servers)
        case questions.AskRights(topics):
            return ask_rights(client, topics)
        case questions.Validate():
            client.open_admin(servers="")
            return None
    raise TypeError(f"no reader answers {type(question).__name__}")
