apiVersion: v2
name: trimtab
description: A Kubernetes controller runtime for sandboxed WebAssembly guests
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy is stable from here on.
kubeVersion: ">=1.30.0-0"
