// Adapts Swagger UI to this service, through its plugin system.

const JSON_TYPE = "application/json";
const EXPONENT_FORM = /^[-+]?(\d+\.?\d*|\.\d+)e[-+]?\d+$/i;

/** Fetches a file as bytes. Swagger UI would decode it, and drop the byte order mark that Excel needs. */
async function fetchKeepingFiles(url, request) {
  const response = await fetch(url, request);
  const isFile = response.headers.has("content-disposition") && response.headers.get("content-type") !== JSON_TYPE;
  if (isFile) response.text = response.blob;
  return response;
}

/** Returns an operation's parameters, each with its present value and a function that changes it. */
function parametersOf({ specSelectors, specActions }, pathMethod) {
  const parameters = specSelectors.specResolvedSubtree(["paths", ...pathMethod, "parameters"]) ?? [];
  return [...parameters].map((parameter) => ({
    name: parameter.get("name"),
    type: parameter.getIn(["schema", "type"]),
    value: specSelectors.parameterWithMetaByIdentity(pathMethod, parameter).get("value"),
    change: (value) => specActions.changeParamByIdentity(pathMethod, parameter, value),
  }));
}

/** Takes the last reply away when Execute is pressed, so that it cannot pass for that of a request that is not sent. */
function freshReplies() {
  const validateParams = (original, system) => (pathMethod) => {
    system.specActions.clearResponse(...pathMethod);
    return original(pathMethod);
  };
  return { statePlugins: { spec: { wrapActions: { validateParams } } } };
}

/** Writes numbers such as 1e-3 out when Execute is pressed, as Swagger UI takes only plain decimals. */
function exponents() {
  const plain = new Intl.NumberFormat("en-US", { useGrouping: false, maximumSignificantDigits: 21 });
  const validateParams = (original, system) => (pathMethod) => {
    for (const { type, value, change } of parametersOf(system, pathMethod)) {
      const isNumber = type === "number" || type === "integer";
      if (isNumber && EXPONENT_FORM.test(value)) change(plain.format(Number(value)));
    }
    return original(pathMethod);
  };
  return { statePlugins: { spec: { wrapActions: { validateParams } } } };
}

/** Ties a body to its media type. Swagger UI would keep the one and change the other, and show a file as text. */
function bodiesByType({ React }) {
  const setRequestContentType = (original, system) => (choice) => {
    const { pathMethod, value } = choice;
    if (value !== system.oas3Selectors.requestContentType(...pathMethod)) {
      system.oas3Actions.setRequestBodyValue({ pathMethod, value: undefined });
      system.specActions.clearResponse(...pathMethod);
    }
    return original(choice);
  };

  // The list chooses its first type whenever its panel opens. A choice that has been made stands.
  const contentType = (Original) => (props) => {
    const isOpen = React.useRef(false);
    React.useEffect(() => {
      isOpen.current = true;
    }, []);
    const onChange = (type) => {
      if (isOpen.current || !props.value) props.onChange?.(type);
    };
    return React.createElement(Original, { ...props, onChange });
  };

  return { statePlugins: { oas3: { wrapActions: { setRequestContentType } } }, wrapComponents: { contentType } };
}

/** Sends only the file that the form shows, and asks for one where Swagger UI would refuse without a word. */
function uploads({ React, Im }) {
  // An edited body gets a Reset button, which would put the word "string" in the file's place.
  const hasUserEditedBody = (original, system) => (state, path, method) =>
    system.oas3Selectors.requestContentType(path, method) === JSON_TYPE && original(path, method);

  const RequestBody = (Original) => (props) => {
    const { contentType, isExecute, onChange, requestBodyErrors, requestBodyValue: body } = props;
    const isUpload = Boolean(contentType) && contentType !== JSON_TYPE;
    // A file's field is empty whenever it appears.
    React.useEffect(() => {
      if (isUpload && body instanceof File) onChange(undefined);
    }, [isExecute]);
    const isForm = Im.Map.isMap(body);
    const file = isForm ? body.getIn(["file", "value"]) : body;
    const errors = isForm ? body.getIn(["file", "errors"]) : requestBodyErrors;
    const lacksFile = isExecute && isUpload && !file && errors?.size > 0;
    const message = "Nothing was sent. Choose a file, and press Execute again.";
    return React.createElement(
      React.Fragment,
      null,
      React.createElement(Original, props),
      lacksFile && React.createElement("div", { className: "errors-wrapper", role: "alert" }, message),
    );
  };

  return { statePlugins: { oas3: { wrapSelectors: { hasUserEditedBody } } }, wrapComponents: { RequestBody } };
}

/** Fills in the model that an example is meant for, unless the user has named one of their own. */
function exampleModels() {
  const setRequestBodyValue = (original, system) => (body) => {
    const place = ["paths", ...body.pathMethod, "requestBody", "content", JSON_TYPE, "examples"];
    const examples = Object.values(system.specSelectors.specJson().getIn(place)?.toJS() ?? {});
    const chosen = examples.find((example) => JSON.stringify(example.value, null, 2) === body.value);
    const name = chosen && parametersOf(system, body.pathMethod).find((parameter) => parameter.name === "name");
    if (name && examples.some((example) => example["x-model"] === name.value)) name.change(chosen["x-model"]);
    return original(body);
  };
  return { statePlugins: { oas3: { wrapActions: { setRequestBodyValue } } } };
}

/** Saves a reply that is shown as text under the name that the service gives it. */
function namedDownloads({ React }) {
  const FileName = React.createContext();

  const responseBody = (Original) => (props) => {
    const name = /filename="(.+)"/.exec(props.headers?.["content-disposition"])?.[1];
    return React.createElement(FileName.Provider, { value: name }, React.createElement(Original, props));
  };

  const HighlightCode = (Original) => (props) => {
    const fileName = React.useContext(FileName) ?? props.fileName;
    return React.createElement(Original, { ...props, fileName });
  };

  return { wrapComponents: { responseBody, HighlightCode } };
}

const PLUGINS = [freshReplies, exponents, bodiesByType, uploads, exampleModels, namedDownloads];
