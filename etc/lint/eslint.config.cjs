"use strict";

const js = require("@eslint/js");
const hooks = require("eslint-plugin-react-hooks");
const globals = require("globals");
const typescript = require("typescript-eslint");

const pages = typescript.config({
    files: ["src/ui/**/*.{ts,tsx}"],
    extends: [typescript.configs.recommendedTypeChecked, hooks.configs["recommended-latest"]],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
        "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
        "@typescript-eslint/no-unused-vars": ["error", { ignoreRestSiblings: true }],
        "no-restricted-syntax": [
            "error",
            {
                selector: "[name=/^(dangerouslySetInnerHTML|innerHTML|outerHTML|insertAdjacentHTML)$/]",
                message: "Text stays text: build elements instead.",
            },
        ],
    },
});

module.exports = [
    js.configs.recommended,
    {
        languageOptions: { globals: globals.node },
        rules: {
            eqeqeq: "error",
            "no-shadow": "error",
            "no-var": "error",
            "prefer-const": "error",
        },
    },
    ...pages,
];
