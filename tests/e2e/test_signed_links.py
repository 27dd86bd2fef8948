import httpx

from tests.support.gateway import create_incident
from tests.support.service import Cluster


def test_signed_links_survive_a_restart_and_end_when_the_token_changes(tmp_path):
    with Cluster(tmp_path, watch=0, review=0) as cluster:
        cluster.store.incidents.save_update("opened", create_incident(), b"jpeg")
        link = cluster.url + cluster.api.post("/incidents/one/links").json()["snapshot"]
        for token, expected_status in [(cluster.token, 200), ("another-admin-token", 403)]:
            cluster.gateways[0].terminate()
            cluster.gateways[0].wait(30)
            cluster.redis.kill()
            cluster.variables["token"] = token
            cluster.start()
            assert httpx.get(link, trust_env=False).status_code == expected_status
