"""aislemap's namespace in the cluster that `make test-cluster` starts."""

import json
import os
import subprocess
import time
from pathlib import Path

K8S = Path(__file__).parents[2] / "k8s"
PATIENCE_SECONDS = 600


def until(what, check):
    give_up = time.monotonic() + PATIENCE_SECONDS
    while not (found := check()):
        assert time.monotonic() < give_up, f"gave up waiting for {what}"
        time.sleep(0.5)
    return found


def kustomization(folder, on, components=(), **fields):
    """An overlay on a folder. JSON is YAML, and kustomize takes only relative paths."""
    folder.mkdir(exist_ok=True)
    fields["resources"] = [os.path.relpath(on, folder)]
    fields["components"] = [os.path.relpath(K8S / "components" / name, folder) for name in components]
    (folder / "kustomization.yaml").write_text(json.dumps(fields))
    return folder


def patch(target, *operations):
    changes = [{"op": "add", "path": path, "value": value} for path, value in operations]
    return {"target": target, "patch": json.dumps(changes)}


class Namespace:
    name = "aislemap"

    def kubectl(self, *arguments, stdin=b"", check=True):
        command = ["kubectl", "--namespace", self.name, *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True)
        assert not (check and done.returncode), f"{arguments}: {done.stderr.decode()}"
        return done.stdout.decode()

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def pods(self, selector):
        """Those that are not on their way out, oldest first."""
        pods = self.get("pods", "--selector", selector, "--sort-by=.metadata.creationTimestamp")["items"]
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def pod_names(self, selector):
        return [pod["metadata"]["name"] for pod in self.pods(selector)]

    def await_deployments(self):
        for name in self.kubectl("get", "deployments", "--output=name").split():
            self.kubectl("rollout", "status", name, f"--timeout={PATIENCE_SECONDS}s")

    def start_caller(self):
        """A pod with an admin's certificate and no other secret, which lasts while the services come and go."""
        template = self.get("cronjob/aislemap-purge")["spec"]["jobTemplate"]["spec"]["template"]
        template["spec"]["containers"][0] |= {"command": ["sleep", "infinity"], "args": []}
        pod = template | {"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"] | {"name": "caller"}}
        self.kubectl("create", "--filename=-", stdin=json.dumps(pod).encode())
        self.kubectl("wait", "--for=condition=Ready", "pod/caller", f"--timeout={PATIENCE_SECONDS}s")

    def call(self, *command, stdin=b""):
        return self.kubectl("exec", "--stdin", "caller", "--", *command, stdin=stdin)

    def kill(self, pod):
        """SIGKILL first, as deleting alone would let it drain. The pod's first process is its sandbox's."""
        pids = sorted(int(name) for name in self.kubectl("exec", pod, "--", "ls", "/proc").split() if name.isdigit())
        self.kubectl("exec", pod, "--", "sh", "-c", f"kill -KILL {' '.join(map(str, pids[1:]))}", check=False)
        self.kubectl("delete", "pod", pod, "--now", "--wait=false")

    def start_job(self, name, cron_job="aislemap-driver", **variables):
        job = json.loads(
            self.kubectl("create", "job", name, f"--from=cronjob/{cron_job}", "--dry-run=client", "-ojson")
        )
        [container] = job["spec"]["template"]["spec"]["containers"]
        container.setdefault("env", []).extend({"name": key, "value": value} for key, value in variables.items())
        self.kubectl("create", "--filename=-", stdin=json.dumps(job).encode())

    def job_output(self, name, phase="Succeeded"):
        """The log of the job's first pod to end in that phase."""

        def ended():
            pods = {pod["status"]["phase"]: pod["metadata"]["name"] for pod in self.pods(f"job-name={name}")}
            other = pods.get("Failed" if phase == "Succeeded" else "Succeeded")
            assert not other, self.kubectl("logs", other)
            return pods.get(phase)

        return self.kubectl("logs", until(f"the job {name}", ended))
