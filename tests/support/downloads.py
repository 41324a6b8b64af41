"""Downloads the larger sets of jars side by side, so that no test waits: python -m tests.support.downloads"""

from concurrent.futures import ThreadPoolExecutor

from lagexporter.lab.download import kafka_jars
from tests.support.mirror_maker import mirror_jars
from tests.support.older import RELEASES, older_jars
from tests.support.streams import streams_jars

if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        downloads = [pool.submit(each) for each in (kafka_jars, streams_jars, mirror_jars)]
        downloads += [pool.submit(older_jars, release) for release in RELEASES]
    for download in downloads:
        print(download.result())
