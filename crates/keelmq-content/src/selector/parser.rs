//! The grammar, by recursive descent. It also refuses an operand whose type can never suit its operator.

use super::expression::Expression;
use super::lexer::{self, Token};
use super::names::Slots;
use super::value::{Comparison, Operator, Value};
use super::{Fault, SELECTOR_BYTES};
use crate::glob::{Glob, RUN_ITEMS, character_tokens};

/// Parentheses, NOTs and signs inside one another.
const NESTING: usize = 64;

const COMPARISONS: [(&str, Comparison); 6] = [
    ("=", Comparison::Equal),
    ("<>", Comparison::NotEqual),
    ("<", Comparison::Less),
    ("<=", Comparison::LessOrEqual),
    (">", Comparison::Greater),
    (">=", Comparison::GreaterOrEqual),
];

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Condition,
    Number,
    /// Of characters or of bytes.
    String,
    /// Known only once there is a message.
    Any,
}

/// An expression, and where it starts.
struct Operand(Expression, usize);

impl Operand {
    fn require(self, wanted: Type) -> Result<Expression, Fault> {
        let found = match self.0 {
            Expression::Property(_) | Expression::Field(_) => Type::Any,
            Expression::Text(_) | Expression::Bytes(_) => Type::String,
            Expression::Constant(Value::Integer(_) | Value::Float(_)) | Expression::Arithmetic(..) => Type::Number,
            _ => Type::Condition,
        };
        let expected = match wanted {
            _ if found == wanted || found == Type::Any => return Ok(self.0),
            Type::Any => return Ok(self.0),
            Type::Condition => "a condition",
            Type::Number => "a number",
            Type::String => "a string",
        };
        Err(Fault::new(self.1, expected))
    }
}

struct Parser<'a> {
    text: &'a str,
    token: Token<'a>,
    start: usize,
    end: usize,
    depth: usize,
    slots: Slots,
}

type Rule<'a> = fn(&mut Parser<'a>) -> Result<Operand, Fault>;

pub(super) fn parse(text: &str) -> Result<(Expression, Slots), Fault> {
    if text.len() > SELECTOR_BYTES {
        return Err(Fault::new(SELECTOR_BYTES, format!("at most {SELECTOR_BYTES} bytes")));
    }
    let (start, token, end) = lexer::next(text, 0)?;
    let mut parser = Parser { text, token, start, end, depth: 0, slots: Slots::default() };
    if parser.token == Token::End {
        return Ok((Expression::Constant(Value::Boolean(true)), parser.slots));
    }
    let condition = parser.or()?;
    if parser.token != Token::End {
        return Err(parser.expected("an operator, or the end"));
    }
    Ok((condition.require(Type::Condition)?, parser.slots))
}

impl<'a> Parser<'a> {
    fn expected(&self, what: impl Into<String>) -> Fault {
        Fault::new(self.start, what)
    }

    fn advance(&mut self) -> Result<(), Fault> {
        (self.start, self.token, self.end) = lexer::next(self.text, self.end)?;
        Ok(())
    }

    fn take(&mut self, symbol: &str) -> Result<bool, Fault> {
        Ok(self.take_any(&[(symbol, ())])?.is_some())
    }

    fn take_any<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<Option<T>, Fault> {
        let Token::Symbol(symbol) = self.token else { return Ok(None) };
        let Some(choice) = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(symbol)) else { return Ok(None) };
        self.advance()?;
        Ok(Some(choice.1))
    }

    fn expect(&mut self, symbol: &str, what: &str) -> Result<(), Fault> {
        if self.take(symbol)? { Ok(()) } else { Err(self.expected(what)) }
    }

    fn string(&mut self) -> Result<String, Fault> {
        let Token::Text(text) = self.token.clone() else { return Err(self.expected("a string in single quotes")) };
        self.advance()?;
        Ok(text)
    }

    fn nested(&mut self, rule: Rule<'a>) -> Result<Operand, Fault> {
        if self.depth == NESTING {
            return Err(self.expected(format!("at most {NESTING} levels of nesting")));
        }
        self.depth += 1;
        let operand = rule(self);
        self.depth -= 1;
        operand
    }

    fn or(&mut self) -> Result<Operand, Fault> {
        self.conditions("OR", Self::and, Expression::Or)
    }

    fn and(&mut self) -> Result<Operand, Fault> {
        self.conditions("AND", Self::not, Expression::And)
    }

    fn conditions(
        &mut self,
        word: &str,
        rule: Rule<'a>,
        join: fn(Vec<Expression>) -> Expression,
    ) -> Result<Operand, Fault> {
        let (start, first) = (self.start, rule(self)?);
        let mut others = Vec::new();
        while self.take(word)? {
            others.push(rule(self)?.require(Type::Condition)?);
        }
        if others.is_empty() {
            return Ok(first);
        }
        others.insert(0, first.require(Type::Condition)?);
        Ok(Operand(join(others), start))
    }

    fn not(&mut self) -> Result<Operand, Fault> {
        let start = self.start;
        if !self.take("NOT")? {
            return self.predicate();
        }
        Ok(Operand(Expression::Not(self.nested(Self::not)?.require(Type::Condition)?.into()), start))
    }

    fn predicate(&mut self) -> Result<Operand, Fault> {
        let (start, left) = (self.start, self.sum()?);
        if let Some(comparison) = self.take_any(&COMPARISONS)? {
            let wanted =
                if matches!(comparison, Comparison::Equal | Comparison::NotEqual) { Type::Any } else { Type::Number };
            let (left, right) = (left.require(wanted)?, self.sum()?.require(wanted)?);
            return Ok(Operand(Expression::Compare(left.into(), comparison, right.into()), start));
        }
        let (is, negated) = (self.take("IS")?, self.take("NOT")?);
        let test = if is {
            self.expect("NULL", "NULL")?;
            Expression::IsNull(left.0.into())
        } else if self.take("BETWEEN")? {
            return Ok(Operand(self.between(left, negated)?, start));
        } else if self.take("IN")? {
            Expression::In(left.require(Type::String)?.into(), self.list()?)
        } else if self.take("LIKE")? {
            Expression::Like(left.require(Type::String)?.into(), self.pattern()?)
        } else if negated {
            return Err(self.expected("BETWEEN, IN or LIKE"));
        } else {
            return Ok(left);
        };
        Ok(Operand(if negated { Expression::Not(test.into()) } else { test }, start))
    }

    fn between(&mut self, value: Operand, negated: bool) -> Result<Expression, Fault> {
        let (value, low) = (value.require(Type::Number)?, self.sum()?.require(Type::Number)?);
        self.expect("AND", "AND")?;
        let parts = Box::new([value, low, self.sum()?.require(Type::Number)?]);
        Ok(if negated { Expression::Outside(parts) } else { Expression::Between(parts) })
    }

    fn list(&mut self) -> Result<Vec<String>, Fault> {
        self.expect("(", "a list in parentheses")?;
        let mut texts = vec![self.string()?];
        while self.take(",")? {
            texts.push(self.string()?);
        }
        self.expect(")", "a comma, or )")?;
        Ok(texts)
    }

    fn pattern(&mut self) -> Result<Glob<char>, Fault> {
        let (start, pattern) = (self.start, self.string()?);
        let mut escape = None;
        if self.take("ESCAPE")? {
            let fault = self.expected("a string of one character");
            escape = Some(self.string()?.parse().map_err(|_| fault)?);
        }
        let tokens = character_tokens(&pattern, '%', '_', escape)
            .ok_or_else(|| Fault::new(start, "a pattern whose escape character comes only before %, _ or itself"))?;
        Glob::new(tokens).ok_or_else(|| Fault::new(start, format!("at most {RUN_ITEMS} characters between two %")))
    }

    fn sum(&mut self) -> Result<Operand, Fault> {
        self.arithmetic(&[("+", Operator::Add), ("-", Operator::Subtract)], Self::product)
    }

    fn product(&mut self) -> Result<Operand, Fault> {
        self.arithmetic(&[("*", Operator::Multiply), ("/", Operator::Divide)], Self::signed)
    }

    fn arithmetic(&mut self, operators: &[(&str, Operator)], rule: Rule<'a>) -> Result<Operand, Fault> {
        let (start, first) = (self.start, rule(self)?);
        let mut steps = Vec::new();
        while let Some(operator) = self.take_any(operators)? {
            steps.push((operator, rule(self)?.require(Type::Number)?));
        }
        if steps.is_empty() {
            return Ok(first);
        }
        Ok(Operand(Expression::Arithmetic(first.require(Type::Number)?.into(), steps), start))
    }

    fn signed(&mut self) -> Result<Operand, Fault> {
        let start = self.start;
        let Some(sign) = self.take_any(&[("+", 1), ("-", -1)])? else { return self.primary() };
        // The lowest integer has no positive counterpart.
        if sign < 0 && self.token == Token::Integer(i64::MIN.unsigned_abs()) {
            self.advance()?;
            return Ok(Operand(Expression::Constant(Value::Integer(i64::MIN)), start));
        }
        let number = self.nested(Self::signed)?.require(Type::Number)?;
        let step = (Operator::Multiply, Expression::Constant(Value::Integer(sign)));
        Ok(Operand(Expression::Arithmetic(number.into(), vec![step]), start))
    }

    fn primary(&mut self) -> Result<Operand, Fault> {
        let start = self.start;
        if self.take("(")? {
            let inner = self.nested(Self::or)?;
            self.expect(")", "an operator, or )")?;
            return Ok(Operand(inner.0, start));
        }
        if let Some(truth) = self.take_any(&[("TRUE", true), ("FALSE", false)])? {
            return Ok(Operand(Expression::Constant(Value::Boolean(truth)), start));
        }
        let expression = match self.token.clone() {
            Token::Name(name) => self.slots.resolve(name).map_err(|what| self.expected(what))?,
            Token::Text(text) => Expression::Text(text),
            Token::Bytes(bytes) => Expression::Bytes(bytes),
            Token::Float(number) => Expression::Constant(Value::Float(number)),
            Token::Integer(number) => {
                let number = number.try_into().map_err(|_| self.expected("a number that fits in 64 bits"))?;
                Expression::Constant(Value::Integer(number))
            }
            Token::Symbol(word) if word.eq_ignore_ascii_case("NULL") => {
                return Err(self.expected("a value: to test for NULL, write IS NULL"));
            }
            _ => return Err(self.expected("a name, a number or a string in single quotes")),
        };
        self.advance()?;
        Ok(Operand(expression, start))
    }
}
