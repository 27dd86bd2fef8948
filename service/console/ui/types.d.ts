// The parts of the API's replies that the components read. The OpenAPI document describes each field.

export type Point = [x: number, y: number];
export type Side = "abnormal" | "normal";

export interface Schedule {
  timezone: string;
  periods: { days: string[]; start: string; end: string }[];
}

export interface Conditions {
  subject: string;
  objects: string[];
  match_subject: boolean;
  trigger: "presence" | "entry" | "unattended";
  region: string | null;
  line: string | null;
  direction: "any" | "forward" | "backward";
  min_count: number | null;
  max_count: number | null;
  min_duration_s: number | null;
  schedule: Schedule | null;
}

export interface ConditionWarning {
  label: string;
  code: string;
  message: string;
}

export interface Lists {
  abnormal: string[];
  normal: string[];
}

export interface Definitions extends Lists {
  conditions?: Record<string, Conditions>;
  warnings?: ConditionWarning[];
}

export interface UnresolvedSentence {
  text: string;
  reason: string;
}

/** One item of a 422 reply's `detail`. */
export interface FieldError {
  loc: (string | number)[];
  msg: string;
  type: string;
}

/** The geometric fields of a stream's `rules`. */
export interface Geometry {
  zones: Point[][];
  masks: Point[][];
  regions: Record<string, Point[]>;
  lines: Record<string, Point[]>;
  rotation: number;
}

export interface Stream {
  id: string;
  name: string;
  kind: "camera" | "upload";
  rules: Geometry;
}

export interface IncidentObject {
  track_id: number;
  label: string;
  box: [left: number, top: number, right: number, bottom: number];
  score: number;
}

export interface Mark {
  incident_id: string;
  stream_id: string;
  label: string;
  true_label: string | null;
  created_at: string;
  state: "pending" | "active" | "inactive";
  reason: string | null;
}
