// Firefox holds back the page's load event for an import that began before it.
addEventListener("load", () => import("./plain.js"));
