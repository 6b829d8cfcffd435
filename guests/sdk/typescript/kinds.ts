import type { Condition } from "./helpers";

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

export interface Metadata {
  name?: string;
  generateName?: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
}

/** An object to write. */
export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
  [field: string]: unknown;
}

/** An object that was read, with the fields of its kind. */
export type Live<Fields = object> = Manifest & { metadata: { name: string } } & Fields;

/** The fields of most custom resources. */
export interface Custom<Spec, Status = { conditions?: Condition[] }> {
  spec: Spec;
  status?: Status;
}

/** A kind at one version. `Fields` is what its objects have beside their metadata. */
export interface Kind<Fields = object> {
  apiVersion: string;
  kind: string;
  /** Its name in RBAC rules. */
  plural: string;
  /** Never set. It carries the type. */
  fields?: Fields;
}

export function kind<Fields = object>(apiVersion: string, kind: string, plural: string): Kind<Fields> {
  return { apiVersion, kind, plural };
}

interface WithData {
  data?: Record<string, string>;
}

export const ConfigMap = kind<WithData>("v1", "ConfigMap", "configmaps");
export const Deployment = kind("apps/v1", "Deployment", "deployments");
export const Job = kind("batch/v1", "Job", "jobs");
export const Namespace = kind("v1", "Namespace", "namespaces");
export const Pod = kind("v1", "Pod", "pods");
export const Role = kind("rbac.authorization.k8s.io/v1", "Role", "roles");
export const RoleBinding = kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings");
export const Secret = kind<WithData>("v1", "Secret", "secrets");
export const Service = kind("v1", "Service", "services");
export const ServiceAccount = kind("v1", "ServiceAccount", "serviceaccounts");
