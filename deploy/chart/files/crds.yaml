---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reconcilers.trimtab.dev
spec:
  group: trimtab.dev
  names:
    categories:
    - trimtab
    kind: Reconciler
    plural: reconcilers
    singular: reconciler
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.for.kind
      name: For
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Serving")].status
      name: Serving
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.active.revision
      name: Revision
      type: string
    - jsonPath: .status.candidate.revision
      name: Candidate
      type: string
    - jsonPath: .status.failing.count
      name: Failing
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.active.module
      name: Module
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A Reconciler runs a sandboxed WebAssembly module as the controller of one kind
          of object, in its own namespace, with the rights of one ServiceAccount.
        properties:
          spec:
            description: Which objects to reconcile, with which module, and as whom.
            properties:
              adopt:
                description: >-
                  Whether existing objects may become children, as when replacing another
                  controller.
                properties:
                  fieldManagers:
                    description: >-
                      The field managers of the controller that is being replaced. Their fields on
                      adopted children and in status become this Reconciler's, so those that the guest
                      does not set are removed.
                    items:
                      maxLength: 128
                      minLength: 1
                      type: string
                    maxItems: 16
                    type: array
                  finalizers:
                    description: >-
                      The finalizers of the controller that is being replaced. They are removed from
                      a deleted object once the guest has finalized it.
                    items:
                      maxLength: 317
                      minLength: 1
                      type: string
                    maxItems: 16
                    type: array
                  policy:
                    default: Never
                    description: >-
                      Never refuses an existing object that this Reconciler did not make. Orphans
                      takes it over, unless it is the child of some other object or Reconciler.
                    enum:
                    - Never
                    - Orphans
                    type: string
                type: object
                x-kubernetes-validations:
                - message: fieldManagers and finalizers need policy Orphans
                  rule: self.policy == 'Orphans' || !(has(self.fieldManagers) || has(self.finalizers))
              config:
                description: "Settings that are handed to the guest as they are: at most 192Ki of JSON."
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              controller:
                description: Which of the module's controllers to run. Needed only when it has several.
                maxLength: 63
                minLength: 1
                type: string
              for:
                description: The objects to reconcile. An object must match every selector that is given.
                properties:
                  annotationSelector:
                    description: Reconcile only objects whose annotations match.
                    properties:
                      matchAnnotations:
                        additionalProperties:
                          type: string
                        description: Annotations that must have exactly these values.
                        type: object
                      matchExpressions:
                        description: Requirements that must all hold, written as for labels.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 64
                        type: array
                    type: object
                  apiVersion:
                    description: >-
                      The kind's group and version, such as apps/v1. The version may change; the
                      group may not.
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z][-a-z0-9]*$
                    type: string
                    x-kubernetes-validations:
                    - message: the group cannot change; create another Reconciler instead
                      rule: self.find('^.*/') == oldSelf.find('^.*/')
                  kind:
                    description: The kind, such as Deployment. It need not be served yet. It cannot change.
                    maxLength: 63
                    pattern: ^[A-Za-z][-A-Za-z0-9]*$
                    type: string
                    x-kubernetes-validations:
                    - message: the kind cannot change; create another Reconciler instead
                      rule: self == oldSelf
                  labelSelector:
                    description: Reconcile only objects whose labels match.
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                required:
                - apiVersion
                - kind
                type: object
              limits:
                description: What the guest may use. The host has a ceiling for each.
                properties:
                  concurrency:
                    description: How many objects may be reconciled at once. The default is 16.
                    format: int32
                    minimum: 1
                    type: integer
                  cpuTime:
                    description: >-
                      CPU time for one run, such as 500ms. Waiting for the API server does not count.
                      The default is 2s, or what the module asks for.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 500ms, 30s or 1m30s
                      rule: self.matches('^([0-9]{1,6}(ms|s|m|h)){1,3}$') && duration(self) > duration('0s')
                  memory:
                    description: >-
                      Memory for one run, such as 64Mi or 1Gi. The default is 128Mi, or what the
                      module asks for.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: must be a whole number and a unit, such as 128Mi
                      rule: self.matches('^[1-9][0-9]{0,8}(k|M|G|Ki|Mi|Gi)$')
                  timeout:
                    description: >-
                      Time by the clock for one run, such as 1m30s. The default is 30s, or what the
                      module asks for.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 500ms, 30s or 1m30s
                      rule: self.matches('^([0-9]{1,6}(ms|s|m|h)){1,3}$') && duration(self) > duration('0s')
                type: object
              module:
                description: >-
                  The WebAssembly component to run. A new module or config is checked, then
                  swapped in while the Reconciler runs; if the check fails, the last good revision goes
                  on.
                properties:
                  configMap:
                    description: The ConfigMap that holds the module, as it is or gzipped.
                    properties:
                      key:
                        default: module.wasm
                        description: >-
                          The key that holds the module. One that ends in `.py` or `.js` is a script,
                          whose other files are the ConfigMap's other keys.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: The name of the ConfigMap. The default is the Reconciler's own name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    type: object
                  digest:
                    description: >-
                      Run only the module with this SHA-256 digest, taken before any gzip. With it,
                      the right to write the ConfigMap is not enough to change the code. Without it,
                      editing the ConfigMap swaps the module.
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                  oci:
                    description: The image that holds the module. The host must allow its registry.
                    properties:
                      image:
                        description: The image, as registry/repository:tag or registry/repository@sha256:digest.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      interval:
                        description: >-
                          How often to look whether the tag has moved; the module is swapped when it has.
                          The default is 5m, and anything under 1s counts as 1s.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration above zero, such as 500ms, 30s or 1m30s
                          rule: self.matches('^([0-9]{1,6}(ms|s|m|h)){1,3}$') && duration(self) > duration('0s')
                      pullSecret:
                        description: >-
                          A Secret of type kubernetes.io/dockerconfigjson, which the ServiceAccount must
                          be able to get.
                        properties:
                          name:
                            description: The name of the Secret.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                        required:
                        - name
                        type: object
                      verify:
                        description: Run the image only if cosign has signed it.
                        properties:
                          publicKeys:
                            description: The contents of cosign.pub files. A signature by any one of them will do.
                            items:
                              maxLength: 4096
                              type: string
                            maxItems: 16
                            minItems: 1
                            type: array
                        required:
                        - publicKeys
                        type: object
                    required:
                    - image
                    type: object
                type: object
                x-kubernetes-validations:
                - message: give exactly one of configMap and oci
                  rule: has(self.configMap) != has(self.oci)
              rollout:
                description: How a new module or config takes over.
                properties:
                  approval:
                    description: >-
                      With Manual, every candidate waits until approvedRevision names it, and is
                      tried on every object meanwhile. The default is Automatic.
                    enum:
                    - Automatic
                    - Manual
                    - null
                    type: string
                  approvedDeletions:
                    description: >-
                      The ID from status.pendingDeletions, to let those go ahead. `trimtab promote`
                      sets this.
                    pattern: ^[0-9a-f]{16}$
                    type: string
                  approvedRevision:
                    description: >-
                      The one revision that may go ahead without approval or a shadow run, even if
                      that has held it. It may delete children too. `trimtab promote` sets this.
                    pattern: ^[0-9a-f]{16}$
                    type: string
                  maxDeletedPercent:
                    description: >-
                      The share of the children that a new revision may delete without approval. The
                      default is 0. With 100, no deletion waits.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  onUndecided:
                    description: >-
                      What becomes of a candidate that dry runs cannot decide on, such as one that
                      sends an HTTP request. The default is Canary.
                    enum:
                    - Canary
                    - Proceed
                    - Hold
                    - null
                    type: string
                  pause:
                    description: >-
                      How long each step of a canary lasts at least. The default is 1m under the
                      strategy Canary, and otherwise 5s.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 500ms, 30s or 1m30s
                      rule: self.matches('^([0-9]{1,6}(ms|s|m|h)){1,3}$') && duration(self) > duration('0s')
                  progressDeadline:
                    description: >-
                      How long a canary's objects may take to converge before it is rolled back. The
                      default is 10m.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 500ms, 30s or 1m30s
                      rule: self.matches('^([0-9]{1,6}(ms|s|m|h)){1,3}$') && duration(self) > duration('0s')
                  sample:
                    description: How many objects a shadow run takes under Automatic approval. The default is 50.
                    format: int32
                    minimum: 1
                    type: integer
                  steps:
                    description: >-
                      The percentages of the objects that a canary has, in rising order. After the
                      last it has them all. The default is 10 and 50.
                    items:
                      format: int32
                      maximum: 100
                      minimum: 1
                      type: integer
                    maxItems: 20
                    minItems: 1
                    type: array
                    x-kubernetes-validations:
                    - message: must be in rising order
                      rule: self.isSorted()
                  strategy:
                    description: >-
                      Shadow, the default, first tries the candidate on live objects without changing
                      any. Canary does that, and then moves growing shares of the objects to it.
                      Immediate only checks that it loads.
                    enum:
                    - Immediate
                    - Shadow
                    - Canary
                    - null
                    type: string
                type: object
              serviceAccountName:
                description: >-
                  The ServiceAccount whose rights the guest has. The module's ConfigMap or pull
                  secret is read with them too. It must exist. The default is the Reconciler's own
                  name.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              suspend:
                description: >-
                  Stops all runs and watches while true. Deleted objects that bear the
                  Reconciler's finalizer wait until it is false again.
                type: boolean
            required:
            - for
            - module
            type: object
          status:
            default:
              observedGeneration: -1
            description: What is running, and what is wrong.
            properties:
              active:
                description: The module and config that are running.
                properties:
                  digest:
                    description: The SHA-256 digest of the uncompressed module.
                    type: string
                  image:
                    description: The image by digest, if the module came from a registry.
                    type: string
                  module:
                    description: The module's own name and version.
                    type: string
                  revision:
                    description: Identifies the module, controller and config together.
                    type: string
                required:
                - revision
                - digest
                - module
                type: object
              candidate:
                description: The revision that is to take over, only during a rollout.
                properties:
                  canary:
                    description: How far its canary has got.
                    properties:
                      bound:
                        description: Those are the ones whose names hash to this or less.
                        format: int64
                        type: integer
                      failingBefore:
                        description: How many of them were failing before.
                        format: int64
                        type: integer
                      loopingBefore:
                        description: How many of them were in a hot loop before.
                        format: int64
                        type: integer
                      percent:
                        description: The share of the objects that the candidate has.
                        format: int32
                        type: integer
                      since:
                        description: When the step began, in RFC 3339.
                        type: string
                      unconvergedBefore:
                        default: 0
                        description: How many of them were failing or progressing before.
                        format: int64
                        type: integer
                    required:
                    - percent
                    - bound
                    - since
                    - failingBefore
                    - loopingBefore
                    type: object
                  digest:
                    description: The SHA-256 digest of the uncompressed module.
                    type: string
                  findings:
                    description: Up to ten things that speak against it, or that could not be decided.
                    items:
                      description: One reason to doubt a candidate.
                      properties:
                        message:
                          description: The cause and the remedy.
                          type: string
                        name:
                          description: The object or CRD that it is about.
                          type: string
                        reason:
                          description: >-
                            A CamelCase word, such as GuestPanicked, Forbidden, CrdNotSatisfied,
                            WouldDelete or Undecided.
                          type: string
                      required:
                      - name
                      - reason
                      - message
                      type: object
                    type: array
                  image:
                    description: The image by digest, if the module came from a registry.
                    type: string
                  module:
                    description: The module's own name and version.
                    type: string
                  observedGeneration:
                    description: The generation of the spec that this is about.
                    format: int64
                    type: integer
                  phase:
                    description: Held by its findings, AwaitingApproval, in a Canary, or Rejected by one.
                    enum:
                    - Held
                    - AwaitingApproval
                    - Canary
                    - Rejected
                    type: string
                  revision:
                    description: Identifies the module, controller and config together.
                    type: string
                  shadow:
                    description: What its shadow run came to.
                    properties:
                      changes:
                        default: 0
                        description: Those that it would change.
                        format: int64
                        type: integer
                      children:
                        default: 0
                        description: The children that they have.
                        format: int64
                        type: integer
                      creates:
                        default: 0
                        description: The objects that it would create.
                        format: int64
                        type: integer
                      deletes:
                        default: 0
                        description: Those that it would delete, and the active revision would not.
                        format: int64
                        type: integer
                      failed:
                        default: 0
                        description: Those on which it fails, and the active revision does not.
                        format: int64
                        type: integer
                      passed:
                        default: 0
                        description: Those on which it succeeds.
                        format: int64
                        type: integer
                      tried:
                        default: 0
                        description: The objects that it was tried on.
                        format: int64
                        type: integer
                      undecided:
                        default: 0
                        description: Those on which dry runs cannot tell.
                        format: int64
                        type: integer
                    type: object
                required:
                - revision
                - digest
                - module
                - phase
                - observedGeneration
                type: object
              conditions:
                description: "Ready: what the spec asks for is what runs. Serving: some revision runs, perhaps an earlier one. While not Ready, either Reconciling (the host is waiting or retrying) or Stalled (someone must change something)."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failing:
                description: The objects whose last run failed. Each has a Warning Event too.
                properties:
                  count:
                    description: How many there are.
                    format: int64
                    type: integer
                  objects:
                    description: The first ten, by name.
                    items:
                      description: An object whose last run failed.
                      properties:
                        message:
                          description: The cause and the remedy.
                          type: string
                        name:
                          description: The object's name, after its namespace and a slash if it has one.
                          type: string
                        reason:
                          description: A CamelCase word for the failure.
                          type: string
                      required:
                      - name
                      - reason
                      - message
                      type: object
                    type: array
                required:
                - count
                - objects
                type: object
              history:
                description: The revisions that `trimtab rollback` can go back to, newest first.
                items:
                  description: A revision that has been active, and that the host still keeps.
                  properties:
                    activatedAt:
                      description: When it last became active, in RFC 3339.
                      type: string
                    digest:
                      description: The SHA-256 digest of the uncompressed module.
                      type: string
                    image:
                      description: The image by digest, if the module came from a registry.
                      type: string
                    module:
                      description: The module's own name and version.
                      type: string
                    revision:
                      description: Identifies the module, controller and config together.
                      type: string
                  required:
                  - revision
                  - digest
                  - module
                  - activatedAt
                  type: object
                type: array
              lastConverged:
                description: What lets the host tell, after a restart, that a deletion needs no approval.
                properties:
                  change:
                    description: Identifies the revision and the selectors together.
                    type: string
                  except:
                    description: Up to a hundred objects of which that is not true yet, selected or not.
                    items:
                      type: string
                    type: array
                required:
                - change
                type: object
              logs:
                description: The guest's recent log, only while `trimtab logs` is asking for it.
                properties:
                  lines:
                    description: Oldest first.
                    items:
                      description: What a guest logged, or why one of its runs failed.
                      properties:
                        fields:
                          description: The guest's structured fields, as JSON text.
                          type: string
                        level:
                          description: debug, info, warn or error.
                          type: string
                        message:
                          description: With control characters escaped.
                          type: string
                        object:
                          description: The object that the run was for.
                          type: string
                        time:
                          description: In RFC 3339. No two lines have the same.
                          type: string
                      required:
                      - time
                      - level
                      - object
                      - message
                      type: object
                    type: array
                  request:
                    description: The request that this answers.
                    type: string
                required:
                - request
                - lines
                type: object
              observedGeneration:
                default: 0
                description: The generation of the spec that this status is about.
                format: int64
                type: integer
              parcel:
                description: >-
                  The answer to `trimtab record` or `trimtab rollback`, only while that is asking
                  for it.
                properties:
                  data:
                    description: Encrypted, and in base64.
                    type: string
                  order:
                    default: ""
                    description: The key of the order.
                    type: string
                  part:
                    default: 0
                    description: Which part this is, from zero.
                    format: int64
                    type: integer
                  parts:
                    default: 0
                    description: How many there are.
                    format: int64
                    type: integer
                  refusal:
                    description: Why there is nothing to give.
                    type: string
                type: object
              pendingDeletions:
                description: What a change of this Reconciler would delete, once that is approved.
                properties:
                  change:
                    description: Identifies the revision and the selectors that they follow from.
                    type: string
                  count:
                    description: How many there are.
                    format: int64
                    type: integer
                  id:
                    description: >-
                      To approve them, set spec.rollout.approvedDeletions to this. Later deletions
                      get another.
                    type: string
                  objects:
                    description: What would go, for the first fifty objects by name.
                    items:
                      description: One reason to doubt a candidate.
                      properties:
                        message:
                          description: The cause and the remedy.
                          type: string
                        name:
                          description: The object or CRD that it is about.
                          type: string
                        reason:
                          description: >-
                            A CamelCase word, such as GuestPanicked, Forbidden, CrdNotSatisfied,
                            WouldDelete or Undecided.
                          type: string
                      required:
                      - name
                      - reason
                      - message
                      type: object
                    type: array
                required:
                - id
                - change
                - count
                - objects
                type: object
              webhooks:
                description: The active revision's webhooks, for as long as any are registered.
                properties:
                  names:
                    default: []
                    description: Some of mutate, validate, validate-delete and convert.
                    items:
                      type: string
                    type: array
                  servedRevision:
                    description: The last revision that every replica has loaded for them.
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterreconcilers.trimtab.dev
spec:
  group: trimtab.dev
  names:
    categories:
    - trimtab
    kind: ClusterReconciler
    plural: clusterreconcilers
    singular: clusterreconciler
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.for.kind
      name: For
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Serving")].status
      name: Serving
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.active.revision
      name: Revision
      type: string
    - jsonPath: .status.candidate.revision
      name: Candidate
      type: string
    - jsonPath: .status.failing.count
      name: Failing
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.active.module
      name: Module
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A ClusterReconciler runs a sandboxed WebAssembly module as the controller of
          one kind of object, anywhere in the cluster, with the rights of one ServiceAccount.
        properties:
          spec:
            description: Which objects to reconcile, with which module, and as whom.
            properties:
              adopt:
                description: >-
                  Whether existing objects may become children, as when replacing another
                  controller.
                properties:
                  fieldManagers:
                    description: >-
                      The field managers of the controller that is being replaced. Their fields on
                      adopted children and in status become this Reconciler's, so those that the guest
                      does not set are removed.
                    items:
                      maxLength: 128
                      minLength: 1
                      type: string
                    maxItems: 16
                    type: array
                  finalizers:
                    description: >-
                      The finalizers of the controller that is being replaced. They are removed from
                      a deleted object once the guest has finalized it.
                    items:
                      maxLength: 317
                      minLength: 1
                      type: string
                    maxItems: 16
                    type: array
                  policy:
                    default: Never
                    description: >-
                      Never refuses an existing object that this Reconciler did not make. Orphans
                      takes it over, unless it is the child of some other object or Reconciler.
                    enum:
                    - Never
                    - Orphans
                    type: string
                type: object
                x-kubernetes-validations:
                - message: fieldManagers and finalizers need policy Orphans
                  rule: self.policy == 'Orphans' || !(has(self.fieldManagers) || has(self.finalizers))
              config:
                description: "Settings that are handed to the guest as they are: at most 192Ki of JSON."
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              controller:
                description: Which of the module's controllers to run. Needed only when it has several.
                maxLength: 63
                minLength: 1
                type: string
              egress:
                description: "Where the guest's HTTP requests may go: HOST:PORT, *.DOMAIN:PORT, CIDR or CIDR:PORT. A port may be *. A Reconciler's are in its Namespace's annotation trimtab.dev/egress."
                items:
                  maxLength: 260
                  pattern: >-
                    ^([-_.*a-zA-Z0-9/]+|\[[0-9a-fA-F:./]+\]):([0-9]{1,5}|\*)$|^[0-9a-fA-F:.]+/[0-9]{1,3}$
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: set
              for:
                description: The objects to reconcile. An object must match every selector that is given.
                properties:
                  annotationSelector:
                    description: Reconcile only objects whose annotations match.
                    properties:
                      matchAnnotations:
                        additionalProperties:
                          type: string
                        description: Annotations that must have exactly these values.
                        type: object
                      matchExpressions:
                        description: Requirements that must all hold, written as for labels.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 64
                        type: array
                    type: object
                  apiVersion:
                    description: >-
                      The kind's group and version, such as apps/v1. The version may change; the
                      group may not.
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z][-a-z0-9]*$
                    type: string
                    x-kubernetes-validations:
                    - message: the group cannot change; create another Reconciler instead
                      rule: self.find('^.*/') == oldSelf.find('^.*/')
                  kind:
                    description: The kind, such as Deployment. It need not be served yet. It cannot change.
                    maxLength: 63
                    pattern: ^[A-Za-z][-A-Za-z0-9]*$
                    type: string
                    x-kubernetes-validations:
                    - message: the kind cannot change; create another Reconciler instead
                      rule: self == oldSelf
                  labelSelector:
                    description: Reconcile only objects whose labels match.
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                  namespaceSelector:
                    description: >-
                      Reconcile only objects in namespaces whose labels match. Objects of a
                      cluster-scoped kind always match.
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                required:
                - apiVersion
                - kind
                type: object
              limits:
                description: What the guest may use. The host has a ceiling for each.
                properties:
                  concurrency:
                    description: How many objects may be reconciled at once. The default is 16.
                    format: int32
                    minimum: 1
                    type: integer
                  cpuTime:
                    description: >-
                      CPU time for one run, such as 500ms. Waiting for the API server does not count.
                      The default is 2s, or what the module asks for.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 500ms, 30s or 1m30s
                      rule: self.matches('^([0-9]{1,6}(ms|s|m|h)){1,3}$') && duration(self) > duration('0s')
                  memory:
                    description: >-
                      Memory for one run, such as 64Mi or 1Gi. The default is 128Mi, or what the
                      module asks for.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: must be a whole number and a unit, such as 128Mi
                      rule: self.matches('^[1-9][0-9]{0,8}(k|M|G|Ki|Mi|Gi)$')
                  timeout:
                    description: >-
                      Time by the clock for one run, such as 1m30s. The default is 30s, or what the
                      module asks for.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 500ms, 30s or 1m30s
                      rule: self.matches('^([0-9]{1,6}(ms|s|m|h)){1,3}$') && duration(self) > duration('0s')
                type: object
              module:
                description: >-
                  The WebAssembly component to run. A new module or config is checked, then
                  swapped in while the Reconciler runs; if the check fails, the last good revision goes
                  on.
                properties:
                  configMap:
                    description: The ConfigMap that holds the module, as it is or gzipped.
                    properties:
                      key:
                        default: module.wasm
                        description: >-
                          The key that holds the module. One that ends in `.py` or `.js` is a script,
                          whose other files are the ConfigMap's other keys.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: The name of the ConfigMap. The default is the Reconciler's own name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      namespace:
                        description: The namespace of the ConfigMap.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - namespace
                    type: object
                  digest:
                    description: >-
                      Run only the module with this SHA-256 digest, taken before any gzip. With it,
                      the right to write the ConfigMap is not enough to change the code. Without it,
                      editing the ConfigMap swaps the module.
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                  oci:
                    description: The image that holds the module. The host must allow its registry.
                    properties:
                      image:
                        description: The image, as registry/repository:tag or registry/repository@sha256:digest.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      interval:
                        description: >-
                          How often to look whether the tag has moved; the module is swapped when it has.
                          The default is 5m, and anything under 1s counts as 1s.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration above zero, such as 500ms, 30s or 1m30s
                          rule: self.matches('^([0-9]{1,6}(ms|s|m|h)){1,3}$') && duration(self) > duration('0s')
                      pullSecret:
                        description: >-
                          A Secret of type kubernetes.io/dockerconfigjson, which the ServiceAccount must
                          be able to get.
                        properties:
                          name:
                            description: The name of the Secret.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          namespace:
                            description: The namespace of the Secret.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                      verify:
                        description: Run the image only if cosign has signed it.
                        properties:
                          publicKeys:
                            description: The contents of cosign.pub files. A signature by any one of them will do.
                            items:
                              maxLength: 4096
                              type: string
                            maxItems: 16
                            minItems: 1
                            type: array
                        required:
                        - publicKeys
                        type: object
                    required:
                    - image
                    type: object
                type: object
                x-kubernetes-validations:
                - message: give exactly one of configMap and oci
                  rule: has(self.configMap) != has(self.oci)
              rollout:
                description: How a new module or config takes over.
                properties:
                  approval:
                    description: >-
                      With Manual, every candidate waits until approvedRevision names it, and is
                      tried on every object meanwhile. The default is Automatic.
                    enum:
                    - Automatic
                    - Manual
                    - null
                    type: string
                  approvedDeletions:
                    description: >-
                      The ID from status.pendingDeletions, to let those go ahead. `trimtab promote`
                      sets this.
                    pattern: ^[0-9a-f]{16}$
                    type: string
                  approvedRevision:
                    description: >-
                      The one revision that may go ahead without approval or a shadow run, even if
                      that has held it. It may delete children too. `trimtab promote` sets this.
                    pattern: ^[0-9a-f]{16}$
                    type: string
                  maxDeletedPercent:
                    description: >-
                      The share of the children that a new revision may delete without approval. The
                      default is 0. With 100, no deletion waits.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  onUndecided:
                    description: >-
                      What becomes of a candidate that dry runs cannot decide on, such as one that
                      sends an HTTP request. The default is Canary.
                    enum:
                    - Canary
                    - Proceed
                    - Hold
                    - null
                    type: string
                  pause:
                    description: >-
                      How long each step of a canary lasts at least. The default is 1m under the
                      strategy Canary, and otherwise 5s.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 500ms, 30s or 1m30s
                      rule: self.matches('^([0-9]{1,6}(ms|s|m|h)){1,3}$') && duration(self) > duration('0s')
                  progressDeadline:
                    description: >-
                      How long a canary's objects may take to converge before it is rolled back. The
                      default is 10m.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 500ms, 30s or 1m30s
                      rule: self.matches('^([0-9]{1,6}(ms|s|m|h)){1,3}$') && duration(self) > duration('0s')
                  sample:
                    description: How many objects a shadow run takes under Automatic approval. The default is 50.
                    format: int32
                    minimum: 1
                    type: integer
                  steps:
                    description: >-
                      The percentages of the objects that a canary has, in rising order. After the
                      last it has them all. The default is 10 and 50.
                    items:
                      format: int32
                      maximum: 100
                      minimum: 1
                      type: integer
                    maxItems: 20
                    minItems: 1
                    type: array
                    x-kubernetes-validations:
                    - message: must be in rising order
                      rule: self.isSorted()
                  strategy:
                    description: >-
                      Shadow, the default, first tries the candidate on live objects without changing
                      any. Canary does that, and then moves growing shares of the objects to it.
                      Immediate only checks that it loads.
                    enum:
                    - Immediate
                    - Shadow
                    - Canary
                    - null
                    type: string
                type: object
              serviceAccountName:
                description: >-
                  The ServiceAccount whose rights the guest has. The module's ConfigMap or pull
                  secret is read with them too. It must exist. The default is the Reconciler's own
                  name.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              serviceAccountNamespace:
                description: The namespace of the ServiceAccount.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              suspend:
                description: >-
                  Stops all runs and watches while true. Deleted objects that bear the
                  Reconciler's finalizer wait until it is false again.
                type: boolean
            required:
            - for
            - module
            - serviceAccountNamespace
            type: object
          status:
            default:
              observedGeneration: -1
            description: What is running, and what is wrong.
            properties:
              active:
                description: The module and config that are running.
                properties:
                  digest:
                    description: The SHA-256 digest of the uncompressed module.
                    type: string
                  image:
                    description: The image by digest, if the module came from a registry.
                    type: string
                  module:
                    description: The module's own name and version.
                    type: string
                  revision:
                    description: Identifies the module, controller and config together.
                    type: string
                required:
                - revision
                - digest
                - module
                type: object
              candidate:
                description: The revision that is to take over, only during a rollout.
                properties:
                  canary:
                    description: How far its canary has got.
                    properties:
                      bound:
                        description: Those are the ones whose names hash to this or less.
                        format: int64
                        type: integer
                      failingBefore:
                        description: How many of them were failing before.
                        format: int64
                        type: integer
                      loopingBefore:
                        description: How many of them were in a hot loop before.
                        format: int64
                        type: integer
                      percent:
                        description: The share of the objects that the candidate has.
                        format: int32
                        type: integer
                      since:
                        description: When the step began, in RFC 3339.
                        type: string
                      unconvergedBefore:
                        default: 0
                        description: How many of them were failing or progressing before.
                        format: int64
                        type: integer
                    required:
                    - percent
                    - bound
                    - since
                    - failingBefore
                    - loopingBefore
                    type: object
                  digest:
                    description: The SHA-256 digest of the uncompressed module.
                    type: string
                  findings:
                    description: Up to ten things that speak against it, or that could not be decided.
                    items:
                      description: One reason to doubt a candidate.
                      properties:
                        message:
                          description: The cause and the remedy.
                          type: string
                        name:
                          description: The object or CRD that it is about.
                          type: string
                        reason:
                          description: >-
                            A CamelCase word, such as GuestPanicked, Forbidden, CrdNotSatisfied,
                            WouldDelete or Undecided.
                          type: string
                      required:
                      - name
                      - reason
                      - message
                      type: object
                    type: array
                  image:
                    description: The image by digest, if the module came from a registry.
                    type: string
                  module:
                    description: The module's own name and version.
                    type: string
                  observedGeneration:
                    description: The generation of the spec that this is about.
                    format: int64
                    type: integer
                  phase:
                    description: Held by its findings, AwaitingApproval, in a Canary, or Rejected by one.
                    enum:
                    - Held
                    - AwaitingApproval
                    - Canary
                    - Rejected
                    type: string
                  revision:
                    description: Identifies the module, controller and config together.
                    type: string
                  shadow:
                    description: What its shadow run came to.
                    properties:
                      changes:
                        default: 0
                        description: Those that it would change.
                        format: int64
                        type: integer
                      children:
                        default: 0
                        description: The children that they have.
                        format: int64
                        type: integer
                      creates:
                        default: 0
                        description: The objects that it would create.
                        format: int64
                        type: integer
                      deletes:
                        default: 0
                        description: Those that it would delete, and the active revision would not.
                        format: int64
                        type: integer
                      failed:
                        default: 0
                        description: Those on which it fails, and the active revision does not.
                        format: int64
                        type: integer
                      passed:
                        default: 0
                        description: Those on which it succeeds.
                        format: int64
                        type: integer
                      tried:
                        default: 0
                        description: The objects that it was tried on.
                        format: int64
                        type: integer
                      undecided:
                        default: 0
                        description: Those on which dry runs cannot tell.
                        format: int64
                        type: integer
                    type: object
                required:
                - revision
                - digest
                - module
                - phase
                - observedGeneration
                type: object
              conditions:
                description: "Ready: what the spec asks for is what runs. Serving: some revision runs, perhaps an earlier one. While not Ready, either Reconciling (the host is waiting or retrying) or Stalled (someone must change something)."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failing:
                description: The objects whose last run failed. Each has a Warning Event too.
                properties:
                  count:
                    description: How many there are.
                    format: int64
                    type: integer
                  objects:
                    description: The first ten, by name.
                    items:
                      description: An object whose last run failed.
                      properties:
                        message:
                          description: The cause and the remedy.
                          type: string
                        name:
                          description: The object's name, after its namespace and a slash if it has one.
                          type: string
                        reason:
                          description: A CamelCase word for the failure.
                          type: string
                      required:
                      - name
                      - reason
                      - message
                      type: object
                    type: array
                required:
                - count
                - objects
                type: object
              history:
                description: The revisions that `trimtab rollback` can go back to, newest first.
                items:
                  description: A revision that has been active, and that the host still keeps.
                  properties:
                    activatedAt:
                      description: When it last became active, in RFC 3339.
                      type: string
                    digest:
                      description: The SHA-256 digest of the uncompressed module.
                      type: string
                    image:
                      description: The image by digest, if the module came from a registry.
                      type: string
                    module:
                      description: The module's own name and version.
                      type: string
                    revision:
                      description: Identifies the module, controller and config together.
                      type: string
                  required:
                  - revision
                  - digest
                  - module
                  - activatedAt
                  type: object
                type: array
              lastConverged:
                description: What lets the host tell, after a restart, that a deletion needs no approval.
                properties:
                  change:
                    description: Identifies the revision and the selectors together.
                    type: string
                  except:
                    description: Up to a hundred objects of which that is not true yet, selected or not.
                    items:
                      type: string
                    type: array
                required:
                - change
                type: object
              logs:
                description: The guest's recent log, only while `trimtab logs` is asking for it.
                properties:
                  lines:
                    description: Oldest first.
                    items:
                      description: What a guest logged, or why one of its runs failed.
                      properties:
                        fields:
                          description: The guest's structured fields, as JSON text.
                          type: string
                        level:
                          description: debug, info, warn or error.
                          type: string
                        message:
                          description: With control characters escaped.
                          type: string
                        object:
                          description: The object that the run was for.
                          type: string
                        time:
                          description: In RFC 3339. No two lines have the same.
                          type: string
                      required:
                      - time
                      - level
                      - object
                      - message
                      type: object
                    type: array
                  request:
                    description: The request that this answers.
                    type: string
                required:
                - request
                - lines
                type: object
              observedGeneration:
                default: 0
                description: The generation of the spec that this status is about.
                format: int64
                type: integer
              parcel:
                description: >-
                  The answer to `trimtab record` or `trimtab rollback`, only while that is asking
                  for it.
                properties:
                  data:
                    description: Encrypted, and in base64.
                    type: string
                  order:
                    default: ""
                    description: The key of the order.
                    type: string
                  part:
                    default: 0
                    description: Which part this is, from zero.
                    format: int64
                    type: integer
                  parts:
                    default: 0
                    description: How many there are.
                    format: int64
                    type: integer
                  refusal:
                    description: Why there is nothing to give.
                    type: string
                type: object
              pendingDeletions:
                description: What a change of this Reconciler would delete, once that is approved.
                properties:
                  change:
                    description: Identifies the revision and the selectors that they follow from.
                    type: string
                  count:
                    description: How many there are.
                    format: int64
                    type: integer
                  id:
                    description: >-
                      To approve them, set spec.rollout.approvedDeletions to this. Later deletions
                      get another.
                    type: string
                  objects:
                    description: What would go, for the first fifty objects by name.
                    items:
                      description: One reason to doubt a candidate.
                      properties:
                        message:
                          description: The cause and the remedy.
                          type: string
                        name:
                          description: The object or CRD that it is about.
                          type: string
                        reason:
                          description: >-
                            A CamelCase word, such as GuestPanicked, Forbidden, CrdNotSatisfied,
                            WouldDelete or Undecided.
                          type: string
                      required:
                      - name
                      - reason
                      - message
                      type: object
                    type: array
                required:
                - id
                - change
                - count
                - objects
                type: object
              webhooks:
                description: The active revision's webhooks, for as long as any are registered.
                properties:
                  names:
                    default: []
                    description: Some of mutate, validate, validate-delete and convert.
                    items:
                      type: string
                    type: array
                  servedRevision:
                    description: The last revision that every replica has loaded for them.
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
