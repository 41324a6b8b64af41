"""Which reader answers which question. Child process only."""

from typing import Any

from lagexporter.model import questions
from lagexporter.reader.admin.log_offsets import read_stable_offsets
from lagexporter.reader.admin.look_ups import look_up_times
from lagexporter.reader.admin.survey import ask_rights, greet
from lagexporter.reader.admin.topic_facts import read_facts
from lagexporter.reader.read import group_names, read, read_tails
from lagexporter.reader.session import Session


async def answer(session: Session, question: questions.Question[Any]) -> object:
    match question:
        case questions.Read():
            return await read(session, question)
        case questions.DescribeTopics(ids_of, retention_of, settings):
            return await read_facts(session, ids_of, retention_of, settings)
        case questions.LookUpTimes():
            return await look_up_times(session, question)
        case questions.ReadTails():
            return await read_tails(session, question)
        case questions.ReadStableOffsets(by_leader):
            return await read_stable_offsets(session, by_leader)
        case questions.ReadPositions():
            from lagexporter.reader.admin.positions import read_positions

            return await read_positions(session, question)
        case questions.TellTrouble():
            return session.problems()
        case questions.ListGroups(selection):
            return await group_names(session, selection)
        case questions.Greet(servers):
            return await greet(session, servers)
        case questions.AskRights(topics):
            return await ask_rights(session, topics)
        case questions.Validate():
            await session.spare_client(servers="")
            return None
    raise TypeError(f"no reader answers {type(question).__name__}")
