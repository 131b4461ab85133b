from procfab.model.settings import Settings

SETTINGS = {
    "name": "procfab",
    "namespace": "procfab-system",
    "namespaces": [],
    "kernelUrl": "http://procfab.procfab-system.svc:8081",
    "logLevel": "info",
    "store": {"path": "/var/lib/procfab/store.db"},
    "files": {},
    "worker": {
        "image": "worker:test",
        "imagePullPolicy": "IfNotPresent",
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}},
        "heartbeatTimeout": "60s",
    },
    "defaults": {"deadline": "1h", "tokens": 10**7, "children": 2000, "turns": 10000, "maxDepth": 5, "maxPods": 20},
    "limits": {"mailbox": 1000, "podLosses": 10},
    "retention": {"children": "1h", "history": "7d"},
    "network": {
        "enabled": True,
        "kernel": [{"to": [{"podSelector": {"matchLabels": {"app": "kernel"}}}], "ports": [{"port": 8081}]}],
        "dns": [],
        "apiServer": [],
    },
    "ceiling": {"kubernetes": [{"apiGroups": [""], "resources": ["pods", "pods/log"], "verbs": ["get", "list"]}]},
}


def settings(**changes):
    """The settings above, with some keys of some sections changed."""
    return Settings.model_validate(SETTINGS | {name: SETTINGS[name] | keys for name, keys in changes.items()})
