// The API's shapes. `npm run lint` generates openapi.d.ts from the operator's OpenAPI document.
import type { components } from "./openapi.d.ts";

export type Api = components["schemas"];
export type Page<T> = { items: T[]; next?: string };
