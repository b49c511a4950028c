import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import ts from "typescript-eslint";

/** The packages that each package may import. */
const IMPORTS = {
  protocol: [],
  serialization: ["protocol"],
  scheduler: ["protocol", "serialization"],
  client: ["protocol", "serialization"],
  worker: ["protocol", "serialization", "scheduler", "client"],
  jobqueue: ["protocol", "serialization", "scheduler", "client"],
  dashboard: ["protocol", "serialization", "scheduler"],
  cli: ["protocol", "serialization", "scheduler", "client", "worker", "jobqueue", "dashboard"],
};

const importRules = Object.entries(IMPORTS).map(([name, allowed]) => ({
  files: [`packages/${name}/src/**`],
  rules: {
    "no-restricted-imports": [
      "error",
      {
        patterns: [
          {
            regex: `^(tsworker$|@tsworker/(?!(${allowed.join("|")})(/values)?$))`,
            message: `Imports point one way, and ${name} may import only: ${allowed.join(", ") || "no other package"}.`,
          },
          { regex: "^\\.\\./.*/src/", message: "Packages meet only at their index.ts." },
        ],
      },
    ],
  },
}));

export default defineConfig(
  { ignores: ["dist", ".tap", ".cache", ".tsworker"] },
  js.configs.recommended,
  ts.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: { "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_" }] },
  },
  {
    files: ["packages/*/src/**", "packages/*/pages/**", "scripts/**/*.ts", "bench/**/*.ts"],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_" }],
      "@typescript-eslint/switch-exhaustiveness-check": ["error", { considerDefaultExhaustiveForUnions: true }],
    },
  },
  { files: ["**/*.cjs"], rules: { "@typescript-eslint/no-require-imports": "off" } },
  importRules,
);
