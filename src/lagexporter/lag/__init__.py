"""Every rule about lag, as pure code with the clock passed in.

A reading passes through once, forwards. `service/monitor.py` takes the steps, and asks Kafka what they want to know.

    measure    measure.py        lag in offsets, from the reading alone
    remember   history.py        the only step that changes what is kept between polls
    narrow     age/search.py     bounds on each backlog's age
    judge      judge.py          rates, statuses and causes, and the snapshot
"""
