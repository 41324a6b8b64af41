"""Which reader answers which question. Child process only."""

from typing import Any

from lagexporter.model import questions
from lagexporter.reader.admin.calls import AdminCalls
from lagexporter.reader.admin.log_offsets import read_stable_offsets
from lagexporter.reader.admin.look_ups import look_up_times
from lagexporter.reader.admin.survey import ask_rights, greet
from lagexporter.reader.admin.topic_facts import read_facts
from lagexporter.reader.link import Link
from lagexporter.reader.read import group_names, read, read_tails


def answer(link: Link, client: AdminCalls, question: questions.Question[Any]) -> object:
    match question:
        case questions.Read():
            return read(link, client, question)
        case questions.DescribeTopics(ids_of, retention_of):
            return read_facts(client, ids_of, retention_of)
        case questions.LookUpTimes():
            return look_up_times(client, link.pauses, question)
        case questions.ReadTails():
            return read_tails(link, client, question)
        case questions.ReadStableOffsets(by_leader):
            return read_stable_offsets(client, by_leader)
        case questions.TellTrouble():
            return client.trouble.problems()
        case questions.ListGroups(selection):
            return group_names(link, client, selection)
        case questions.Greet(servers):
            return greet(client, servers)
        case questions.AskRights(topics):
            return ask_rights(client, topics)
        case questions.Validate():
            client.spare(servers="")
            return None
    raise TypeError(f"no reader answers {type(question).__name__}")
