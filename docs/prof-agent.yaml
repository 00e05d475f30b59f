# Set the image, which docs/Containerfile builds, and the server's address. Then: kubectl apply -f prof-agent.yaml

apiVersion: v1
kind: Namespace
metadata:
  name: prof
  labels:
    pod-security.kubernetes.io/enforce: privileged # no lower level allows hostPID
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: prof-agent
  namespace: prof
spec:
  selector:
    matchLabels: { app: prof-agent }
  template:
    metadata:
      labels: { app: prof-agent }
    spec:
      hostPID: true # -a samples its own PID namespace
      automountServiceAccountToken: false
      nodeSelector: { kubernetes.io/os: linux }
      tolerations: [{ operator: Exists }]
      containers:
        - name: agent
          image: prof
          args: [agent, -a, --push, pyroscope, --url, "http://pyroscope.pyroscope:4040", --label, "host=$(NODE)"]
          env:
            - { name: NODE, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
            - { name: STATE_DIRECTORY, value: /var/lib/prof }
          resources:
            requests: { cpu: 20m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsUser: 0 # Kubernetes gives capabilities to no other user
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: { type: RuntimeDefault } # allows the system calls of the capabilities below
            appArmorProfile: { type: Unconfined } # the default profile hides other containers' files
            seLinuxOptions: { type: spc_t } # likewise
            capabilities:
              drop: [ALL]
              # BPF and PERFMON sample. SYS_PTRACE reaches other processes' mappings and files, and DAC_READ_SEARCH
              # reads those that only their users may. Where kernel.perf_event_paranoid is above 2, as on Debian,
              # set it to 2 or add SYS_ADMIN.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH]
          volumeMounts:
            - { name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true }
            - { name: containers, mountPath: /var/log/containers, readOnly: true }
            - { name: spool, mountPath: /var/lib/prof }
      volumes:
        - { name: cgroups, hostPath: { path: /sys/fs/cgroup } }
        # Only the names of its links are read. The logs that they lead to are not mounted.
        - { name: containers, hostPath: { path: /var/log/containers } }
        - { name: spool, hostPath: { path: /var/lib/prof, type: DirectoryOrCreate } }
