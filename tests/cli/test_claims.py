from tests.support.manifests import CLAIM, resource

WRITER = {
    "containers": [
        {
            "name": "app",
            "command": [
                "sh",
                "-c",
                "trap 'sleep 2; exit' TERM; echo run >>data/a; sleep 600 & wait",
            ],
            "volumeMounts": [{"name": "data", "mountPath": "data"}],
        }
    ],
    "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
}


def test_what_was_deleted_with_its_claim_can_be_applied_again_at_once(cli):
    for _ in range(2):
        cli.apply(
            resource("PersistentVolumeClaim", "data", spec=CLAIM),
            resource("Pod", "db", spec=WRITER),
        )
        cli.ready_pods(1)
        assert cli.out("exec", "db", "--", "cat", "data/a") == "run\n"
        cli.run("delete", "pod/db", "pvc/data")
        assert cli.json("get", "pvc")["items"] == []
