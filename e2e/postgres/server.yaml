# e2e/cluster/postgres fills in the words in capitals.
apiVersion: v1
kind: Namespace
metadata: {name: procfab-postgres}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: postgres, namespace: procfab-postgres}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: postgres, namespace: procfab-postgres}
spec:
  selector: {matchLabels: {app: postgres}}
  strategy: {type: Recreate}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 1 # it would wait for its clients to leave, so deleting the pod is a crash
      securityContext: {runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch}
      volumes:
        - {name: programs, hostPath: {path: "ON_NODE", type: Directory}}
        - {name: data, persistentVolumeClaim: {claimName: postgres}}
      containers:
        - name: server
          image: IMAGE # any with a C library serves, and this one is on the node
          command:
            - bash
            - -ec
            - |
              if [[ ! -d $PGDATA ]]; then
                rm -rf $PGDATA.new
                initdb --pgdata $PGDATA.new --username postgres --encoding UTF8 --no-locale --no-sync --auth trust
                echo 'host all all all scram-sha-256' >>$PGDATA.new/pg_hba.conf
                mv $PGDATA.new $PGDATA
              fi
              chmod 700 $PGDATA
              exec postgres -c listen_addresses='*' -c unix_socket_directories= -c shared_buffers=64MB
          env:
            - {name: PATH, value: "PREFIX/bin:/usr/bin:/bin"}
            - {name: PGDATA, value: /data/postgres}
            - {name: PGHOST, value: 127.0.0.1}
            - {name: PGUSER, value: postgres}
          volumeMounts:
            - {name: programs, mountPath: "PREFIX", readOnly: true} # where they were installed, which is built into them
            - {name: data, mountPath: /data}
          resources: {requests: {cpu: 200m}} # with none, workers that start would starve it
          readinessProbe: {exec: {command: [pg_isready]}, periodSeconds: 2, timeoutSeconds: 10}
---
apiVersion: v1
kind: Service
metadata: {name: postgres, namespace: procfab-postgres}
spec: {selector: {app: postgres}, ports: [{port: 5432}]}
